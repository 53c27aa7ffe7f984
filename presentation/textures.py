"""Sprites in graphics memory, one texel to a pixel.

PsychoPy's `ImageStim` keeps 4 to 12 bytes a pixel and a copy besides, too much for the 500 images of a
localizer. These keep what the sprite has, and draw with the window's own view, so they mirror with it.
"""

import ctypes

import numpy as np

from striate.presentation.sprites import Sprite
from striate.protocols.errors import StriateError

_VERTEX = "void main() { gl_TexCoord[0] = gl_MultiTexCoord0; gl_Position = ftransform(); }"
_STILL = "uniform sampler2D image; void main() { gl_FragColor = texture2D(image, gl_TexCoord[0].st); }"
_SLIDING = """
uniform sampler2D image;
uniform float shift;
void main() {
    vec4 texel = texture2D(image, gl_TexCoord[0].st);
    gl_FragColor = vec4(vec3(step(0.5, fract(texel.r * 255.0 / 256.0 + shift))), texel.a);
}
"""


class Textures:
    """Needs an open window."""

    def __init__(self, size_px: tuple[int, int]) -> None:
        from psychopy.visual import shaders
        from pyglet import gl

        self._gl, self._size_px = gl, size_px
        self._still, self._sliding = (shaders.compileProgram(_VERTEX, code) for code in (_STILL, _SLIDING))
        self._shift = gl.glGetUniformLocation(self._sliding, b"shift")
        self._loaded: dict[str, tuple[int, float | None]] = {}

    def load(self, name: str, sprite: Sprite) -> None:
        gl, (rows, columns, n_channels) = self._gl, sprite.pixels.shape
        pixels, texture = np.ascontiguousarray(sprite.pixels), ctypes.c_uint()
        layout = (gl.GL_LUMINANCE, gl.GL_LUMINANCE_ALPHA, gl.GL_RGB, gl.GL_RGBA)[n_channels - 1]
        stored = (gl.GL_LUMINANCE8, gl.GL_LUMINANCE8_ALPHA8, gl.GL_RGB8, gl.GL_RGBA8)[n_channels - 1]
        gl.glGetError()  # forgets any earlier error
        gl.glGenTextures(1, ctypes.byref(texture))
        gl.glBindTexture(gl.GL_TEXTURE_2D, texture)
        for setting in (gl.GL_TEXTURE_MIN_FILTER, gl.GL_TEXTURE_MAG_FILTER):
            gl.glTexParameteri(gl.GL_TEXTURE_2D, setting, gl.GL_NEAREST)
        gl.glPixelStorei(gl.GL_UNPACK_ALIGNMENT, 1)
        gl.glTexImage2D(
            gl.GL_TEXTURE_2D, 0, stored, columns, rows, 0, layout, gl.GL_UNSIGNED_BYTE, pixels.ctypes
        )
        if code := gl.glGetError():
            raise StriateError(
                f"The graphics card cannot hold {name} (error {code}). Show fewer images a run."
            )

        gl.glNewList(drawing := gl.glGenLists(1), gl.GL_COMPILE)
        gl.glBindTexture(gl.GL_TEXTURE_2D, texture)
        gl.glBegin(gl.GL_QUADS)
        for across, down in ((0, 0), (0, 1), (1, 1), (1, 0)):
            x_px, y_px = sprite.left_px + across * columns, sprite.top_px + down * rows
            gl.glTexCoord2f(across, down)
            gl.glVertex2f(2 * x_px / self._size_px[0] - 1, 1 - 2 * y_px / self._size_px[1])
        gl.glEnd()
        gl.glEndList()
        self._loaded[name] = drawing, sprite.cycles_per_s

    def draw(self, names: tuple[str, ...], time_s: float) -> None:
        gl = self._gl
        gl.glActiveTexture(gl.GL_TEXTURE0)
        for name in names:
            drawing, cycles_per_s = self._loaded[name]
            gl.glUseProgram(self._still if cycles_per_s is None else self._sliding)
            if cycles_per_s is not None:
                gl.glUniform1f(self._shift, time_s * cycles_per_s % 1)
            gl.glCallList(drawing)
        gl.glUseProgram(0)
        gl.glBindTexture(gl.GL_TEXTURE_2D, 0)
