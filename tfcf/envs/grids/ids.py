"""Reads the ids of the `lbforaging` and `rware` packages."""

import re
from typing import NamedTuple

from tfcf.errors import UsageError

_FORAGING = re.compile(
    r"(?:lbforaging:)?Foraging(-2s)?-(\d{1,4})x(\d{1,4})-(\d{1,4})p-(\d{1,4})f(-coop)?-v(\d)"
)
_WAREHOUSE = re.compile(r"(?:rware:)?rware-(tiny|small|medium|large)-(\d{1,4})ag(-easy|-hard)?-v2")
_BLOCKS = {"tiny": (1, 3), "small": (2, 3), "medium": (2, 5), "large": (3, 5)}
_REQUESTS_PER_ROBOT = {"-easy": 2, None: 1, "-hard": 0.5}


class ForagingId(NamedTuple):
    """`side` is the board's, and with `coop` each food has the highest level."""

    side: int
    players: int
    foods: int
    sight: int
    coop: bool


class WarehouseId(NamedTuple):
    height: int
    width: int
    robots: int
    requests: int


def is_foraging_id(text: str | None) -> bool:
    return bool(_FORAGING.fullmatch(text or ""))


def is_warehouse_id(text: str | None) -> bool:
    return bool(_WAREHOUSE.fullmatch(text or ""))


def foraging_id(text: str | None) -> ForagingId:
    if not (match := _FORAGING.fullmatch(text or "")):
        raise UsageError(
            f"env.id: {text!r:.80} is not an id of lbf. They have the form "
            "Foraging[-2s]-{side}x{side}-{players}p-{foods}f[-coop]-v3, as in "
            "Foraging-2s-10x10-3p-3f-v3."
        )
    side, other_side, players, foods, version = map(int, match.group(2, 3, 4, 5, 7))
    if version != 3:
        raise UsageError(
            f"env.id: {text}: lbf copies version 3, so end the id in -v3. For the food levels of "
            "-v1 and -v2, also set env.kwargs.old_food_rule to true."
        )
    if side != other_side:
        raise UsageError(f"env.id: {text}: the board must be square.")
    _require_within(match[0], "the board's side", side, 5, 19)
    _require_within(match[0], "the number of players", players, 2, 9)
    _require_within(match[0], "the number of foods", foods, 1, 9)
    return ForagingId(side, players, foods, 2 if match[1] else side, bool(match[6]))


def warehouse_id(text: str | None) -> WarehouseId:
    if not (match := _WAREHOUSE.fullmatch(text or "")):
        raise UsageError(
            f"env.id: {text!r:.80} is not an id of rware. They have the form "
            "rware-{tiny|small|medium|large}-{robots}ag[-easy|-hard]-v2, as in rware-tiny-4ag-v2."
        )
    (rows, columns), robots = _BLOCKS[match[1]], int(match[2])
    _require_within(match[0], "the number of robots", robots, 1, 19)
    requests = int(robots * _REQUESTS_PER_ROBOT[match[3]])
    # A block is 8 by 2 shelves, and the one before the goals is left out.
    shelves = 16 * (rows * columns - 1)
    if requests >= shelves:
        raise UsageError(
            f"env.id: {text} would request {requests} of {shelves} shelves at once, which leaves "
            "none to request next. Choose fewer robots, or a larger warehouse."
        )
    return WarehouseId(9 * rows + 2, 3 * columns + 1, robots, requests)


def _require_within(text: str, what: str, value: int, low: int, high: int) -> None:
    if not low <= value <= high:
        raise UsageError(f"env.id: {text}: {what} must be from {low} to {high}, not {value}.")
