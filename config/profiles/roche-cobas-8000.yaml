# No capture has tested this profile. Test numbers are the site's own: map them with `codes`.
title: Roche cobas 8000
tested: false
protocol: hl7
sender: 'cobas ?8000'
specimen: SPM-2
comments: {"0": harmless, "26": above, "27": below, "*": doubtful}  # data alarms, in the NTE
