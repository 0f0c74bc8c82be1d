from tilewright._session import *  # noqa: F403
from tilewright._session import InferenceSession

Session = InferenceSession
