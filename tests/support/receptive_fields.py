"""Series of planted receptive fields, summed pixel by pixel. Nothing here is shared with the fit."""

import numpy as np
import pandas as pd
from scipy.signal import fftconvolve, lfilter
from scipy.stats import gamma

EXTENT_DEG = 20.0
_FINE = 10


def centres(n_pixels, extent_deg=EXTENT_DEG):
    return (np.arange(n_pixels) + 0.5 - n_pixels / 2) * extent_deg / n_pixels


def bars(rng, n_pixels=100, n_steps=24, width_deg=3.0):
    """Eight sweeps in a random order, with a blank before every other and at the end."""
    x, y = np.meshgrid(centres(n_pixels), -centres(n_pixels))
    frames, blank = [], [np.zeros_like(x, bool)] * (n_steps // 2)
    for place, angle in enumerate(rng.permutation(8) * np.pi / 4):
        along = x * np.cos(angle) + y * np.sin(angle)
        frames += blank * (place in (0, 3, 6))
        frames += [
            (abs(along - at) < width_deg / 2 - 1e-6) & (np.hypot(x, y) < 10)
            for at in np.linspace(-8.5, 8.5, n_steps)
        ]
    return np.array(frames + blank, np.float32)


def plant(rng, n_units, delay_sd_s=0.0, widening=0.0, exponent=1.0):
    """`widening` is how much the HRF's log width grows with each second of delay."""
    eccentricity, angle = rng.uniform(0.5, 8, n_units), rng.uniform(-np.pi, np.pi, n_units)
    delay_s = (delay_sd_s * rng.normal(size=n_units)).clip(-2, 2).round(1)
    return pd.DataFrame(
        {
            "x_deg": eccentricity * np.cos(angle),
            "y_deg": eccentricity * np.sin(angle),
            "sigma_deg": (0.5 + 0.2 * eccentricity) * rng.lognormal(0, 0.2, n_units),
            "delay_s": delay_s,
            "hrf_width": np.exp(widening * delay_s),
            "exponent": exponent,
        }
    )


def signal(fields, apertures, tr_s=1.0, start_s=0.0, extent_deg=(EXTENT_DEG, EXTENT_DEG)):
    """(volumes, units), with a gain of 1."""
    n_volumes, n_rows, n_columns = apertures.shape
    x, y = np.meshgrid(centres(n_columns, extent_deg[0]), -centres(n_rows, extent_deg[1]))
    series, times_s = (
        np.empty((n_volumes, len(fields))),
        (np.arange(int(60 * _FINE / tr_s)) - 0.5) * tr_s / _FINE,
    )
    for (delay_s, width), own in fields.reset_index(drop=True).groupby(["delay_s", "hrf_width"]):
        x0, y0, sigma, exponent = own[["x_deg", "y_deg", "sigma_deg", "exponent"]].to_numpy().T
        weights = np.exp(-((x.reshape(-1, 1) - x0) ** 2 + (y.reshape(-1, 1) - y0) ** 2) / (2 * sigma**2))
        weights *= np.prod(extent_deg) / x.size / (2 * np.pi * sigma**2)
        drive = (apertures.reshape(n_volumes, -1) @ weights) ** exponent
        own_s = (times_s + start_s - 5 * tr_s - delay_s - 5) / width + 5
        hrf = gamma.pdf(own_s, 6) - gamma.pdf(own_s, 16) / 6
        fine = fftconvolve(drive.repeat(_FINE, axis=0), hrf[:, None] / hrf.sum(), axes=0)
        series[:, own.index] = fine[5 * _FINE :: _FINE][:n_volumes]
    return series


def noise(rng, shape, sd=1.0):
    """Serially correlated, with a slow drift."""
    drift = np.linspace(-1, 1, shape[0])[:, None] * rng.normal(0, 0.5, shape[1])
    return sd * (lfilter([np.sqrt(1 - 0.3**2)], [1, -0.3], rng.normal(size=shape), axis=0) + drift)


def errors(found, planted):
    """The median distance between centres, and the median absolute error of sigma."""
    x, y, sigma = (
        np.asarray(found[name]) - planted[name].to_numpy() for name in ("x_deg", "y_deg", "sigma_deg")
    )
    return np.median(np.nan_to_num(np.hypot(x, y), nan=99)), np.median(np.nan_to_num(abs(sigma), nan=99))
