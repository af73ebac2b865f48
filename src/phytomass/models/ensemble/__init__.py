"""The default model: a blend of a Gaussian process, oblique trees and small neural networks."""
