"""Networks, trees and covariates of pairs."""
