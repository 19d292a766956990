"""Making a hard link."""

from sentinel.engine.actions.definition import Definition
from sentinel.engine.actions.links import note_links
from sentinel.engine.actions.removing import discard
from sentinel.engine.nodes import Node
from sentinel.engine.seals import fingerprint
from sentinel.engine.simulate import checks, losses
from sentinel.engine.simulate.effects import Effect, Request
from sentinel.engine.simulate.script import weigh
from sentinel.engine.simulate.simulation import Simulation
from sentinel.protocol.actions import Link
from sentinel.protocol.errors import Conflict
from sentinel.protocol.text import show_path


def link(simulation: Simulation, request: Request[Link]) -> None:
    source = simulation.locate(request.fields["source"], "fill")
    dentry = simulation.locate(request.fields["path"], "fill")
    file, volume = checks.existing(source, "file"), dentry.parent.volume
    simulation.expect(source, request)
    parents = simulation.prepare_to_fill(dentry)
    if checks.names_a_folder(request.fields["path"]):
        raise Conflict(
            f'a path that ends in "/" names a folder; give the whole name of the link in {show_path(dentry.path)}'
        )
    if dentry.node is file:
        raise Conflict(f"{show_path(dentry.path)} cannot be a link to itself")
    if source.parent.volume is not volume or not volume.traits.hard_links:
        raise Conflict(f"no hard link can lead from {show_path(dentry.path)} to {show_path(source.path)}; use copy")
    checks.not_a_mount(source, simulation.script.tree)
    if simulation.check_access and not checks.is_own(file):  # as fs.protected_hardlinks asks
        checks.readable(file, source.path)
        checks.writable(source, file)
    if replaced := dentry.node:
        if replaced.listing:
            raise Conflict(f"{show_path(dentry.path)} is a folder, which is never replaced")
        if not request.fields.get("overwrite"):
            raise Conflict(f'{show_path(dentry.path)} already exists; set "overwrite" to replace it')
        simulation.prepare_to_vacate(dentry)

    mark = f"{volume.identity}|{file.identity}|{fingerprint([('', replaced)]) if replaced else ''}"
    size = weigh(replaced) if replaced else 0
    simulation.declare(
        Effect("link", dentry.path, None, "file", mark, bool(replaced), 0, size, parents, link_text=source.path)
    )
    simulation.script.make_parents(dentry)
    if replaced:
        _note_rejoined(simulation, replaced, file)
        discard(simulation, request, dentry)
    note_links(simulation.script, simulation.script.link(source, dentry))


def _note_rejoined(simulation: Simulation, replaced: Node, file: Node) -> None:
    """A write parts a file from its other names. Once the plan has linked them all again, that is no loss."""
    first = replaced.names[0]
    if first in simulation.left_behind and any(name.origin == file.origin for name in replaced.names):
        index, others = simulation.left_behind[first]
        simulation.left_behind[first] = index, others - 1
        if others == 1:
            effect = simulation.effects[index]
            simulation.effects[index] = effect._replace(
                losses=[each for each in effect.losses if each != losses.HARD_LINKS]
            )


LINK = Definition(link, "Hard-link", undone_by="delete")
