"""A run's step folders. One counts only once it has its final name, and old ones go only after that."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from dqn_cli.core.console import warn
from dqn_cli.core.errors import UserError
from dqn_cli.core.records import State
from dqn_cli.replay.buffer import Replay
from dqn_cli.store import files, policy_file, replay_chunks
from dqn_cli.store.folders import RunFolders
from dqn_cli.store.policy_file import PolicyFile

STATE = "state.pt"


@dataclass
class Checkpoint:
    folder: Path
    policy: PolicyFile
    state: State

    @classmethod
    def read(cls, folder: Path) -> "Checkpoint":
        policy, state = PolicyFile.read(folder / policy_file.NAME), files.read(folder / STATE, "state")
        if policy.step != state["step"]:
            raise files.Damaged(f"{folder} is damaged: its two files come from different steps.")
        return cls(folder, policy, state)


class Checkpoints:
    def __init__(self, run: RunFolders) -> None:
        self._run = run
        self._replay_folder = run.checkpoints / "replay"
        self._chunks: list[State] = []
        self._chunk_files: dict[Path, set[str]] = {}  # which replay files each step folder needs

    def newest_good(self) -> Checkpoint | None:
        """None if the run never saved."""
        folders = self._run.step_folders()
        for folder in folders:
            try:
                return Checkpoint.read(folder)
            except files.Damaged as error:
                if folder == folders[-1]:
                    raise UserError(f"{error} No older checkpoint is left; restore one from a backup.") from None
                warn(f"{error} Using the checkpoint before it.")
        return None

    def resume_point(self) -> Checkpoint | None:
        """None if the run was killed before its first save, and so can only start over."""
        run, checkpoint = self._run, self.newest_good()
        if checkpoint is None and run.metrics.exists() and run.metrics.stat().st_size:
            raise UserError(f"{run.checkpoints} holds no checkpoint. Put it back beside {run.logs} to resume.")
        return checkpoint

    def set_aside_newer(self, checkpoint: Checkpoint) -> None:
        """Keep the damaged folders that were passed over, under names that the run will not need again."""
        folders = self._run.step_folders()
        for folder in folders[: folders.index(checkpoint.folder)]:
            aside = folder.with_name(f"{folder.name}.damaged")
            shutil.rmtree(aside, ignore_errors=True)
            folder.rename(aside)

    def load_replay(self, checkpoint: Checkpoint, replay: Replay) -> bool:
        """False, with a warning and the replay left empty, if it was not saved or is damaged."""
        try:
            if checkpoint.state["replay"] is None:
                raise files.Damaged("The replay was not saved (checkpoint.replay=false).")
            replay_chunks.load_rows(replay, self._replay_folder, checkpoint.state["chunks"])
        except files.Damaged as error:
            replay.clear()
            warn(f"{error} The replay will refill before learning goes on, so this resume is not exact.")
            return False
        replay.load_state_dict(checkpoint.state["replay"])
        self._chunks = checkpoint.state["chunks"]
        return True

    def save(self, policy: PolicyFile, state: State, replay: Replay | None) -> None:
        """If this raises OSError, the older checkpoints are as they were."""
        folder = self._run.checkpoints / f"step-{policy.step}"
        partial = self._run.checkpoints / f"new{files.PARTIAL}"
        try:
            self._remove_partial()
            chunks = [] if replay is None else replay_chunks.save_new_rows(replay, self._replay_folder, self._chunks)
            partial.mkdir()
            policy.write(partial / policy_file.NAME)
            replay_state = None if replay is None else replay.state_dict()
            files.write(
                partial / STATE, "state", {**state, "step": policy.step, "replay": replay_state, "chunks": chunks}
            )
            partial.rename(folder)
            files.sync_folder(self._run.checkpoints)
            self._chunks, self._chunk_files[folder] = chunks, {chunk["file"] for chunk in chunks}
            for old in self._run.step_folders()[policy.settings.checkpoint.keep :]:
                old.rename(old.with_name(old.name + files.PARTIAL))  # so that half a removal is never taken for a save
                self._chunk_files.pop(old, None)
        finally:
            self._remove_partial()
            self._remove_unused_chunks()

    def _remove_partial(self) -> None:
        for path in self._run.checkpoints.glob(f"*{files.PARTIAL}"):
            shutil.rmtree(path, ignore_errors=True)

    def _remove_unused_chunks(self) -> None:
        needed: set[str] = set()
        for folder in self._run.step_folders():
            if folder not in self._chunk_files:
                try:
                    self._chunk_files[folder] = {
                        chunk["file"] for chunk in files.read(folder / STATE, "state")["chunks"]
                    }
                except UserError:
                    return  # what it needs is unknown, so all is kept until it has been pruned
            needed |= self._chunk_files[folder]
        for path in self._replay_folder.glob("*"):
            if path.name not in needed:
                path.unlink()
