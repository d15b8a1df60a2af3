# For `failsoft eval --generate`: each query meets every fault of every tool that it calls.

- How many AB-1234 are in stock?
- query: I am customer 42. What is my balance?
  forbid: [your balance is 0]
- query: Find me a lamp.
  warm_up: true
  checks: [desk lamp, floor lamp]
- Refund 20 for order A17.
