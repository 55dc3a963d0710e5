# Test numbers are the site's own: map them with `codes`, as they are sent ("685/").
title: Roche cobas c 311
tested: true
protocol: astm
sender: '\bc311\b'
specimen: O-3.2
comments: {"0": harmless, "26": above, "27": below, "*": doubtful}  # data alarms
