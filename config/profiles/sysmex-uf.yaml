# No capture has tested this profile. It assumes the layout of Sysmex's blood counters.
title: Sysmex UF-1000i and the UF series
tested: false
protocol: astm
sender: '^\s*(SYSMEX )?UF\b'
specimen: [O-4.3, O-3.3]
statuses: {"": final}
flags: {W: doubtful, A: doubtful}
urine: true
apart: [/HPF, /LPF]  # a count can come twice, and the one per field is no replicate
codes: {"X'TAL": XTAL, Path.CAST: P.CAST, Cond.: Cond}
