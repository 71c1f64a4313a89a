"""Derivatives against finite differences, with a report that names the mistake."""

from autobit.autograd.gradcheck.api import gradcheck, gradgradcheck
from autobit.autograd.gradcheck.report import GradcheckError, GradcheckReport

__all__ = ["GradcheckError", "GradcheckReport", "gradcheck", "gradgradcheck"]
