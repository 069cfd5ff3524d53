"""The credit page's charts, as inline SVG."""

import numpy as np

WIDTH, LEFT, RIGHT = 600, 52, 10


def _scale(values: np.ndarray, low: float, high: float, start: float, end: float) -> np.ndarray:
    return start + (np.asarray(values) - low) / ((high - low) or 1) * (end - start)


def _label(x: float, y: float, text: str, anchor: str = "end") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{text}</text>'


def _line(style: str, x1: float, y1: float, x2: float, y2: float) -> str:
    return f'<line class="{style}" x1="{x1:.1f}" y1="{y1:.1f}" x2="{x2:.1f}" y2="{y2:.1f}"/>'


def over_time(
    values: np.ndarray,
    shown: np.ndarray,
    reach: float,
    margin: np.ndarray | None = None,
    critic: np.ndarray | None = None,
) -> str:
    """A bar for each `shown` step, between ±`reach`, with its ±`margin` and the critic's dot."""
    height, reach = 104, reach or 1.0
    slot = (WIDTH - LEFT - RIGHT) / len(values)
    width, middle = min(0.8 * slot, 40), height / 2

    def y(value: float) -> float:
        return float(_scale(np.array(value), -reach, reach, height - 8, 8))

    parts = [f'<rect class="cursor" x="{LEFT}" width="{slot:.3f}" height="{height}"/>']
    parts += [_label(LEFT - 6, y(tick) + 4, f"{tick:.2g}") for tick in (-reach, 0, reach)]
    parts.append(_line("axis", LEFT, middle, WIDTH - RIGHT, middle))
    for t in np.flatnonzero(shown):
        x, top = LEFT + (t + 0.5) * slot, y(values[t])
        style = "plain" if margin is None else "gain" if values[t] > 0 else "loss"
        parts.append(
            f'<rect class="{style}" x="{x - width / 2:.1f}" y="{min(top, middle):.1f}" '
            f'width="{width:.1f}" height="{abs(top - middle):.1f}"/>'
        )
        if margin is not None:
            parts.append(_line("margin", x, y(values[t] - margin[t]), x, y(values[t] + margin[t])))
        if critic is not None:
            parts.append(f'<circle class="critic" cx="{x:.1f}" cy="{y(critic[t]):.1f}" r="2.6"/>')
    return f'<svg class="steps" viewBox="0 0 {WIDTH} {height}">{"".join(parts)}</svg>'


def scatter(truth: np.ndarray, critic: np.ndarray) -> str:
    """Both axes have one scale, so a perfect critic lies on the diagonal."""
    size, low, high = 420, 56, 406
    reach = float(max(np.abs(truth).max(), np.abs(critic).max())) or 1.0
    top, bottom = size - high, size - low
    xs, ys = _scale(truth, -reach, reach, low, high), _scale(critic, -reach, reach, bottom, top)
    centre_x, centre_y = (low + high) / 2, (top + bottom) / 2
    parts = [
        _line("axis", low, centre_y, high, centre_y),
        _line("axis", centre_x, top, centre_x, bottom),
        _line("diagonal", low, bottom, high, top),
        _label(centre_x, size - 14, "credit from roll-outs", "middle"),
        f'<g transform="rotate(-90)">{_label(-centre_y, 14, "the critic", "middle")}</g>',
    ]
    for tick, x, y in ((-reach, low, bottom), (0, centre_x, centre_y), (reach, high, top)):
        parts += [_label(x, bottom + 20, f"{tick:.2g}", "middle"), _label(50, y + 4, f"{tick:.2g}")]
    points = zip(xs, ys, strict=True)
    parts += [f'<circle class="point" cx="{x:.1f}" cy="{y:.1f}" r="2.4"/>' for x, y in points]
    return f'<svg class="scatter" viewBox="0 0 {size} {size}">{"".join(parts)}</svg>'
