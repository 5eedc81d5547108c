"""The public calls. They check their arguments and wire the layers below; they hold no arithmetic."""
