from tilewright._session.environment import MATCHED_RELEASE

package_name = "onnxruntime"
__version__ = MATCHED_RELEASE
