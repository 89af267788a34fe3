"""Hands a patch over: to the working tree, to a branch, or as a draft pull request.

`delivery.plan` does the work. Only what is cheap to import is here.
"""

from crossfix.delivery.options import Delivery, DeliveryError, DeliveryOptions

__all__ = ["Delivery", "DeliveryError", "DeliveryOptions"]
