"""The replay on disk: files of rows that never change, so that checkpoints share them and a save adds only new rows."""

from pathlib import Path

from dqn_cli.core.records import State
from dqn_cli.replay.buffer import Replay
from dqn_cli.store import files

CHUNK_BYTES = 16 << 20  # bounds the extra memory that saving and loading take


def save_new_rows(replay: Replay, folder: Path, saved: list[State]) -> list[State]:
    """Write the rows that the `saved` chunks lack. Returns the chunks that now make up the replay, oldest first."""
    chunks = [chunk for chunk in saved if chunk["stop"] > replay.oldest_row]
    rows_per_chunk = max(1, int(CHUNK_BYTES / replay.bytes_per_transition() / replay.envs))
    for start in range(chunks[-1]["stop"] if chunks else replay.oldest_row, replay.rows, rows_per_chunk):
        stop = min(start + rows_per_chunk, replay.rows)
        data, checksum = files.seal("replay", replay.export_rows(start, stop))
        # The checksum is in the name so that a run that takes a new path cannot overwrite an older checkpoint's rows.
        name = f"{start}-{stop}-{checksum[:12]}.pt"
        folder.mkdir(exist_ok=True)
        files.write_bytes(folder / name, data)
        chunks.append({"file": name, "stop": stop, "checksum": checksum})
    return chunks


def load_rows(replay: Replay, folder: Path, chunks: list[State]) -> None:
    for chunk in chunks:
        replay.restore_rows(files.read(folder / Path(chunk["file"]).name, "replay", chunk["checksum"]))
