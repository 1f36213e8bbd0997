"""Whether a listing can be believed when it says that models are gone."""

from distsub.errors import DistsubError, PassingError
from distsub.pipeline.files.clutter import is_clutter
from distsub.pipeline.files.listing import Listing
from distsub.pipeline.indexing.changes import Changes
from distsub.store.table import Table
from distsub.store.versions import Snapshot

#: Losing this many models needs no confirming, unless they are half of the gallery.
HARMLESS_LOSS = 20


def check_links(before: Table, listing: Listing, source: str) -> None:
    """A linked folder whose target has gone, as when its mount is down, was not listed; that is no removal."""
    folders = tuple(f"{name}/" for name in listing.dangling)
    for entry in before if folders else ():
        if entry.id.startswith(folders):
            raise PassingError(f"{source}/{entry.id} lies under a link that leads nowhere now; mend or delete the link")


def _is_harmless(lost: int, models: int) -> bool:
    if lost == 1:
        return models > 1
    return lost <= HARMLESS_LOSS and 2 * lost < models


def _check_share(lost: int, models: int, most: float, fate: str) -> None:
    if lost > most * models and not _is_harmless(lost, models):
        raise DistsubError(
            f"{lost:,} of {models:,} models {fate}, so nothing was committed; if that is right, run again with "
            "--confirm-removals or a higher --max-loss"
        )


def check_loss(previous: Snapshot, changes: Changes, listing: Listing, source: str, most: float) -> None:
    """Refuse to lose more than this share of the models at once."""
    count = previous.manifest.summary["models"]
    fate = f"are gone from {source} or can no longer be read"
    if not len(previous.models):  # a repair may have no more than their number to go by
        _check_share(count - changes.model_count, count, most, fate)
        return
    absent = changes.lost(stale_before=(entry.id for entry in previous.failures))
    # What an earlier release took from a recycle bin counts neither as lost nor as a model.
    lost = [name for name in absent if not is_clutter(name) or listing.position(name) is not None]
    if lost:
        count -= len(absent) - len(lost)
        _check_share(len(lost), count, most, f"(such as {lost[0]}) {fate}")
