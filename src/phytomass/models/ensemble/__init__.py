"""The default model: a Gaussian process, oblique trees and small neural networks, blended."""
