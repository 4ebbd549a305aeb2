"""The kernel model and the network, whose fits give the same bits on every CPU.

Training magnifies a difference in the last digit. So nothing here uses BLAS, a library's `exp` or a fused
multiply-add: only +, -, *, / and the square root, which every machine rounds alike, in a fixed order.
"""
