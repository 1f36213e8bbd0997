"""Landmarks for a hand whose fingers cannot be told apart: they are put where its palm and outline suggest.

Lengths are in palm radii. The real part of a point runs towards the fingers, and the imaginary part to their right.
"""

from dataclasses import replace

import numpy as np

from distsub.arrays import Array
from distsub.hands.landmarks import FINGERS, Found, Landmarks
from distsub.hands.outlines import CLOSED_NOTCHES, FINGERS_START, Palm, bends, peaks, steps_for
from distsub.hands.points import direction

#: The longest finger ends between these distances from the palm's centre.
_LEAST_REACH = 2.0
_MOST_REACH = 3.8
#: As shares of that reach: three heights on the fingers, and the hand's width at the first.
_MIDDLES = 0.55
_BEYOND_THUMB = 0.6
_ENDS = 0.75
_NARROWEST = 0.4
_WIDEST = 1.1
#: Any hand shows two finger tips and a notch, which bend its outline by so many radians within this length.
_TIP_BEND = 1.0
_NOTCH_BEND = 0.7
_BEND_REACH = 0.3
#: At the end of a seam the outline turns so sharply that it may seem to turn the other way.
_HAIRPIN = 2.7

#: Of a usual left hand, from the end of its midline: its webs, and its fingers' bases and lengths.
_WEBS = np.array([-1.75 - 0.46j, -1.72 + 0.03j, -1.95 + 0.48j])
_BASES = np.array([-2.6 - 1.1j, -1.75 - 0.68j, -1.72 - 0.22j, -1.72 + 0.25j, -1.95 + 0.7j])
_LENGTHS = np.array([1.1, 1.5, 1.72, 1.55, 1.2])
#: The thumb's tip and valley lie at these shares of the way from the wrist to the fingers' middles, and the other tips
#: and valleys in turn at these shares of the way over the fingers.
_THUMB_STOPS = np.array([0.6, 0.75])
_FINGER_STOPS = np.linspace(0.25, 0.85, 7)


def _has_fingers(local: Array) -> bool:
    """Whether it is more than a blob, however long."""
    in_front = bends(local, _BEND_REACH) * (local.real > 0)
    tips = peaks(in_front, _TIP_BEND, steps_for(local, _BEND_REACH), 2)
    return len(tips) == 2 and bool(in_front.min() < -_NOTCH_BEND)


def _is_left(hand: Array, reach: float) -> bool:
    """The thumb's side has the wider palm, the longer fingers and the lowest notch. The midline is at zero."""
    palm = hand.imag[(hand.real > -0.2) & (hand.real < FINGERS_START)]
    ends = hand.imag[hand.real > _ENDS * reach]
    rightness = palm.max() + palm.min() + 3 * ends.mean()

    angles = bends(hand, _BEND_REACH)
    is_notch = (angles < -_NOTCH_BEND) | (angles > _HAIRPIN)
    notches = hand[is_notch & (hand.real > -0.3) & (hand.real < _MIDDLES * reach)]
    if len(notches):
        rightness += 0.7 * np.sign(notches[notches.real.argmin()].imag)
    return bool(rightness < 0)


def _stops(hand: Array, reach: float) -> Array:
    """The positions of the tips and the valleys in turn, between the two ends of the outline of a left hand."""
    first, last = np.flatnonzero(hand.real > _MIDDLES * reach)[[0, -1]]
    stops = np.concatenate([[0], first * _THUMB_STOPS, first + (last - first) * _FINGER_STOPS, [last]])
    return stops.astype(int)


def _usual_landmarks(hand: Array, reach: float, palm: Palm, left: bool) -> Landmarks:
    """A right hand is mirrored, as all landmarks are."""
    if not left:
        hand = hand[::-1].conj()
        palm = Palm(-palm.centre.conjugate(), palm.radius, -palm.upright.conjugate())
    stops = _stops(hand, reach)
    return Landmarks(
        outline=palm.placed(hand),
        tips=stops[1::2],
        valleys=stops[2:-1:2],
        roots=np.column_stack([stops[:-1:2], stops[2::2]]),
        webs=palm.placed(reach + _WEBS),
        bases=palm.placed(reach + _BASES),
        axes=np.full(FINGERS, palm.upright),
        lengths=palm.radius * _LENGTHS,
        left=left,
        found=Found.NO_FINGERS,
    )


def _guessed(loop: Array, palm: Palm) -> Landmarks | None:
    heights = palm.local(loop).real
    beyond_thumb = loop[heights > _BEYOND_THUMB * heights.max()]
    palm = replace(palm, upright=direction(beyond_thumb.mean() - palm.centre))
    local = palm.local(np.roll(loop, -palm.wrist_on(loop)))
    reach = local.real.max()
    starts_at_wrist = local[0].real < 0
    if not (_LEAST_REACH < reach < _MOST_REACH and starts_at_wrist and _has_fingers(local)):
        return None
    across = local.imag[np.abs(local.real - _MIDDLES * reach) < 0.1]
    if not len(across) or not _NARROWEST < np.ptp(across) / reach < _WIDEST:
        return None

    midline = 1j * (across.max() + across.min()) / 2
    on_midline = replace(palm, centre=palm.centre + palm.radius * palm.upright * midline)
    hand = local - midline
    return _usual_landmarks(hand, reach, on_midline, _is_left(hand, reach))


def guess_landmarks(loop: Array) -> Landmarks | None:
    """None if the outline is not that of an open hand."""
    guesses = (_guessed(loop, palm) for palm in Palm.within(loop, CLOSED_NOTCHES).aims(loop))
    return next(filter(None, guesses), None)
