import pydoc
import shutil

import jedi
import pytest

import cofollow
from cofollow import CofollowError
from cofollow.commands import COMMANDS
from support import close_to, random_edges, rows, stored, write_edges


@pytest.mark.parametrize("name", COMMANDS)
def test_help_opens_with_an_example_that_the_function_takes(name):
    lines = pydoc.render_doc(getattr(cofollow, name), renderer=pydoc.plaintext).splitlines()
    [example] = [line.strip() for line in lines[:8] if f"cofollow.{name}(" in line]
    assert "Common keywords:" in map(str.strip, lines[:10])
    keywords = eval(example.replace(f"cofollow.{name}(follows", "dict(()"))
    assert COMMANDS[name].of(keywords, name).flags()


def test_a_notebook_completes_a_functions_own_keywords():
    found = jedi.Interpreter("similar(rows, min_", [{"similar": cofollow.similar}]).complete()
    assert {"min_count=", "min_followers="} <= {one.name for one in found}


def test_a_wrong_keyword_gets_the_likely_one(spark):
    with pytest.raises(CofollowError, match="Did you mean min_followers"):
        cofollow.similar(None, min_follower=2)
    with pytest.raises(CofollowError, match="Did you mean overwrite"):
        cofollow.run(spark, "similar", "in", "out", overwite=True)


@pytest.mark.slow
def test_lists_from_a_loaded_run_or_a_frame_equal_those_counted_afresh(spark, tmp_path):
    source = write_edges(tmp_path / "edges.csv", random_edges(2))
    follows = cofollow.read_follows(spark, source)
    expected = close_to(rows(cofollow.recommend(follows, fill=True, top=12)))
    cofollow.run(spark, "similar", source, tmp_path / "model", score="ridge", top=500)
    loaded, lists = (
        cofollow.load(tmp_path / "model"),
        cofollow.similar(follows, score="ridge", top=500),
    )
    shutil.rmtree(tmp_path / "model")
    for number, given in enumerate([loaded, lists, loaded.table().to_pandas()]):
        out = tmp_path / f"out{number}"
        record = cofollow.run(spark, "recommend", source, out, from_run=given, fill=True, top=12)
        assert (stored(out / "recommendations"), record["warnings"]) == (expected, [])
        assert cofollow.load(out).record["options"]["from_run"].startswith("a ")
    wrong = {"no column score": lists.drop("score"), "takes a path": 7}
    wrong["no number"] = lists.withColumn("score", lists.score * float("nan"))
    for message, given in wrong.items():
        with pytest.raises(CofollowError, match=message):
            cofollow.recommend(follows, from_run=given)
