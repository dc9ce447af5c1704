"""What is pinned of a collection: the questions that the gate asks, and the rules it applies."""

from evalconf.config.project import Project
from evalconf.core.hashing import digest
from evalconf.core.run import PinTree
from evalconf.formats.files import read_text
from evalconf.lock.pins import judge_pins, model_pins


def collection_pins(project: Project, name: str) -> PinTree:
    """The sources and their chunking are not pinned. They are what the gate tests."""
    collection = project.config.collections[name]
    pins = policy_pins(project, name)
    if collection.eval_set:
        from evalconf.cases.questions import load_eval_set

        eval_set = load_eval_set(project, name)
        pins |= {"eval_set": eval_set.digest, "questions": len(eval_set.questions)}
    if collection.retrieval.model:
        pins["embedding"] = model_pins(project, project.pick("models", collection.retrieval.model))
    return pins


def policy_pins(project: Project, name: str) -> PinTree:
    collection = project.config.collections[name]
    # These four always stand in the lock, so that a change to one reads as old → new.
    gate = collection.gate.model_dump(
        include={"max_chunk_change", "max_trivial", "tolerance", "approval"}
    ) | collection.gate.model_dump(exclude_defaults=True)
    if grounding := collection.gate.grounding:
        gate["grounding"] = {
            "model": model_pins(project, project.pick("models", grounding.model)),
            "prompt": grounding.prompt and digest(read_text(project.root / grounding.prompt)),
            "judge": judge_pins(project, project.pick("judges", grounding.judge)),
        }
    pins: PinTree = {"gate": gate, "top_k": collection.top_k}
    if backend := collection.backend:
        pins["backend"] = backend.python or "postgres"
    return pins
