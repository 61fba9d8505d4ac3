"""Pictures of a MuJoCo model, with or without a display."""

from __future__ import annotations

import ctypes.util
import importlib
import os
import sys
import warnings
from typing import Any

import numpy as np

from lit_metarl.core.errors import InputError
from lit_metarl.envs.families.mujoco.physics import mujoco

_WIDTH, _HEIGHT = 480, 360


def _back_end() -> str:
    """The module with the `GLContext`. MuJoCo's own choice needs a display, unless MUJOCO_GL says otherwise."""
    if os.environ.get("MUJOCO_GL") or sys.platform != "linux" or os.environ.get("DISPLAY"):
        return "mujoco"
    # A library for EGL is often there without a driver, and a process gets only one try.
    return "mujoco.osmesa" if ctypes.util.find_library("OSMesa") else "mujoco.egl"


class Camera:
    """Follows the robot, through the model's camera `track` if it has one."""

    def __init__(self, model: mujoco.MjModel) -> None:
        self.model, self._scene = model, mujoco.MjvScene(model, maxgeom=1000)
        self._view, self._options = mujoco.MjvCamera(), mujoco.MjvOption()
        mujoco.mjv_defaultFreeCamera(model, self._view)
        if (track := mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_CAMERA, "track")) >= 0:
            self._view.type, self._view.fixedcamid = mujoco.mjtCamera.mjCAMERA_FIXED, track
        # In software, these would take five sixths of the time.
        for flag in (mujoco.mjtRndFlag.mjRND_SHADOW, mujoco.mjtRndFlag.mjRND_REFLECTION):
            self._scene.flags[flag] = False
        try:
            with warnings.catch_warnings(action="ignore"):
                self._gl: Any = importlib.import_module(_back_end()).GLContext(_WIDTH, _HEIGHT)
                self._gl.make_current()
            self._context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_100)
        except Exception as error:  # Each back end fails in a way of its own.
            raise InputError(
                f"MuJoCo cannot draw, as OpenGL does not start ({type(error).__name__}: {error}). Without a display, "
                "install OSMesa (apt install libosmesa6) and unset MUJOCO_GL, or set it to egl for a GPU's driver."
            ) from None
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._context)
        self._area = mujoco.MjrRect(0, 0, min(_WIDTH, self._context.offWidth), min(_HEIGHT, self._context.offHeight))

    def shoot(self, positions: np.ndarray) -> np.ndarray:
        """(height, width, 3) bytes, of the model at these joint positions."""
        data = mujoco.MjData(self.model)
        data.qpos = positions
        mujoco.mj_fwdPosition(self.model, data)
        self._gl.make_current()
        mujoco.mjv_updateScene(
            self.model, data, self._options, None, self._view, mujoco.mjtCatBit.mjCAT_ALL, self._scene
        )
        mujoco.mjr_render(self._area, self._scene, self._context)
        picture = np.empty((self._area.height, self._area.width, 3), dtype=np.uint8)
        mujoco.mjr_readPixels(picture, None, self._area, self._context)
        return picture[::-1]

    def close(self) -> None:
        self._context.free()
        self._gl.free()
