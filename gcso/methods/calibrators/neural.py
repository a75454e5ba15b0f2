"""What the calibrators that train a small network have in common."""

from dataclasses import dataclass
from typing import Generic, TypeVar

import torch
from torch import nn

from gcso.methods.calibrators.base import Calibrator
from gcso.methods.runtime import Device, resolve_device, seeded

Network = TypeVar("Network", bound=nn.Module)


@dataclass(eq=False, kw_only=True)
class NeuralCalibrator(Calibrator, Generic[Network]):
    """It keeps its network as `state_`, a `state_dict` on the CPU, which can be saved as it is."""

    seed: int = 0
    device: Device = "auto"

    def _device(self) -> torch.device:
        return resolve_device(self.device)

    def _keep(self, network: Network) -> None:
        self.state_ = {name: value.cpu() for name, value in network.state_dict().items()}

    def _restored(self, device: torch.device) -> Network:
        """The fitted network, in evaluation mode."""
        with seeded(self.seed, device):  # building a network draws weights
            network = self._like_fitted()
        network.load_state_dict(self.state_)
        return network.to(device).eval()

    def _like_fitted(self) -> Network:
        """A new network whose parameters have the shapes of those in `state_`."""
        raise NotImplementedError

    def _migrate(self, version: int) -> None:
        if version == 1:
            self.state_ = vars(self).pop("params_")
