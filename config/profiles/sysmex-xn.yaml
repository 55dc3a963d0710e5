# No capture has tested this profile. Public drivers show the layout of the XP series.
title: Sysmex XN series
tested: false
protocol: astm
sender: '^\s*(SYSMEX )?XN\b'
specimen: [O-4.3, O-3.3]
statuses: {"": final}
flags: {W: doubtful, A: doubtful}  # low reliability; an analysis error
