# The header names no sender. The standard reads it alike, so naming this profile is optional.
title: Erba XL
tested: true
protocol: astm
sender: '\bERBA\b'
specimen: O-3
