from .methods.calibrators.cagcn import CaGCN as CaGCN
from .methods.calibrators.gats import GATS as GATS
from .methods.calibrators.gets import GETS as GETS
from .methods.calibrators.gnnsafe import GNNSafe as GNNSafe
from .methods.calibrators.open_world import OpenWorldCalibrator as OpenWorldCalibrator
from .methods.calibrators.temperature import TemperatureScaling as TemperatureScaling
from .methods.classifier import NodeClassifier as NodeClassifier
from .methods.links.calibrators import LinkCalibrator as LinkCalibrator
from .methods.links.calibrators import PlattScaling as PlattScaling
from .methods.links.eduq import EdgeDeltaUQ as EdgeDeltaUQ
from .methods.links.predictor import LinkPredictor as LinkPredictor
from .methods.links.splits import split_links as split_links
from .methods.metrics import binary_ece as binary_ece
from .methods.metrics import ece as ece
from .methods.metrics import noise_floor as noise_floor
from .methods.metrics import open_ece as open_ece
from .methods.models.gcn import train_gcn as train_gcn
from .methods.review.groups import describe_groups as describe_groups
from .methods.review.groups import find_groups as find_groups
from .methods.review.review import Review as Review
from .methods.storage import load as load
from .methods.structure.gcso import GCSO as GCSO
from .own_graph.links.workflow import predict_links as predict_links
from .own_graph.workflow import calibrate as calibrate
from .reproduction.data.benchmarks import load_dataset as load_dataset
from .reproduction.data.benchmarks import register_dataset as register_dataset
from .reproduction.experiments.grid import run_grid as run_grid
from .reproduction.experiments.registry import register_method as register_method
from .reproduction.experiments.single import run as run
from .reproduction.report.compare import compare as compare

__version__: str
__all__: list[str]
