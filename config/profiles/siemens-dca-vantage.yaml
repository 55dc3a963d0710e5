title: Siemens DCA Vantage
tested: true
protocol: astm
sender: '^DCA VANTAGE'
specimen: [O-3, O-4.1]  # O-4.1 is probably a run number: check it against your labels
urine: true  # its albumin and creatinine are of urine
