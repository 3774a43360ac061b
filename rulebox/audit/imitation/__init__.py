"""Short rules that imitate another model's answers."""

from rulebox.audit.imitation.imitating import imitate, imitation_of

__all__ = ["imitate", "imitation_of"]
