# Assay numbers are sent with their dilutions ("1.0000+001+1.0"): map them with `codes`.
# The header holds only a name that the site chooses, so this profile may need naming.
title: Ortho VITROS 3600
tested: true
protocol: astm
sender: 'VITROS|^3600\d+$'
specimen: O-3.1
