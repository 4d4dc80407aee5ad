"""From raw text to features, and to a model."""

from fastlogit._explain import Explanation
from fastlogit._text_model import TextModel
from fastlogit.text._classifier import TextClassifier
from fastlogit.text._vectorizer import HashingVectorizer

__all__ = ["Explanation", "HashingVectorizer", "TextClassifier", "TextModel"]
