"""The way of a result. Open the stages in this order; what each leans on follows it.

1. receive
2. read: episodes
3. assemble: history, gather, orders, supersede
4. classify: news, worker
5. release: standing, controls, runs, westgard; or review
6. deliver: report

Beside the way: lab, status, mend, amend, retired, validations.
"""
