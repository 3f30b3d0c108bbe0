import time

from storystate.contracts.importing import ExportCard, is_shared
from storystate.contracts.jobs import Answer
from storystate.errors import Relayed, TooLarge
from storystate.fairness import large_jobs
from storystate.storage.tenancy.characters import CharacterFiles, total_size
from storystate_workers.engine.sandboxing import sandboxes
from storystate_workers.exporting.messages import ENGINE, WriteCard
from storystate_workers.importing.messages import Parsed
from storystate_workers.operations.importing import room_for
from storystate_workers.sandboxes.limits import Killed
from storystate_workers.work import Work, handles


@handles(ExportCard)
async def export_card(work: Work, operation: ExportCard) -> Answer:
    files, limits = await CharacterFiles.open(work.services.database, work.caller, work.subject), work.caller.limits
    if total_size(files.index) > large_jobs.SMALL_BYTES:
        await large_jobs.take_turn()
    shared = {path: await files.read(path) for path in sorted(files.index) if is_shared(path)}
    request = WriteCard(files.id, shared, operation.format, int(time.time()))
    advice = "Export it as a zip." if operation.format == "charx" else "Export it as a charx or a zip."
    try:
        pool = await sandboxes(work.services)
        # A PNG has the files in base64 twice over.
        room = room_for(limits, 2 * limits.character_bytes)
        written = await pool.call(ENGINE, request, Parsed[bytes], tenant=work.caller.tenant, limits=room)
    except Killed as error:
        raise TooLarge(f"Writing the card was stopped: {error}. {advice}") from None
    if written.problem:
        raise Relayed(written.problem)
    assert written.value is not None
    if len(written.value) > limits.character_bytes:
        raise TooLarge(
            f"The card would be larger than {limits.character_bytes:,} bytes, and so could not be imported again "
            f"(limit character_bytes). {advice}"
        )
    return Answer(200, written.value)
