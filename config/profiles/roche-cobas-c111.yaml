# Test numbers are the site's own: map them with `codes`.
title: Roche cobas c 111
tested: true
protocol: astm
sender: '\bc111\b'
specimen: [O-4.1, O-3.1]
