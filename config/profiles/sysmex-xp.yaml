title: Sysmex XP series
tested: true
protocol: astm
sender: '^\s*XP-'
specimen: O-4.3
statuses: {"": final}  # it sends no status
flags: {W: doubtful, A: doubtful}  # low reliability; an analysis error
codes: {LYM%: LYMPH%, "LYM#": "LYMPH#"}
