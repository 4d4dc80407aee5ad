"""From raw text to features, and to a model."""

from fastlogit.text._vectorizer import HashingVectorizer

__all__ = ["HashingVectorizer"]
