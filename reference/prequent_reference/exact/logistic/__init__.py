"""Logistic regression in many dimensions.

Under an isotropic prior, inputs that lie in mutually orthogonal subspaces give a posterior that is
a product over them. So where those have one to three dimensions, a grid gives the answer.
"""
