from study.training.learners.network import NetworkLearner

__all__ = ["NetworkLearner"]
