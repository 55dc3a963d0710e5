title: Abbott Afinion 2
tested: true
protocol: astm
sender: '^Afinion'
specimen: [O-3, O-4]  # O-4 is probably a run number: check it against your labels
