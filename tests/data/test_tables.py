"""Logs as CSV and Parquet tables."""

import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lit_metarl import InputError
from lit_metarl.cli import main
from lit_metarl.data import OfflineDataModule
from lit_metarl.data.datasets.formats import open_any
from lit_metarl.data.datasets.tables import files
from tests.tables import COLUMNS, HEADER, as_text, building_rows, write_table

ROWS = building_rows()
USUAL = ["task", "episode", "observation", "action", "reward"]


def opened(path="logs.csv", columns=COLUMNS, limit=None, **stated):
    return open_any(Path(path), None, columns, limit, (stated.get("bounds"), stated.get("choices")))


def content(logs):
    episodes = {name: logs.read(task, None) for task, name in enumerate(logs.names)}
    return {name: [(each.rows.tolist(), each.terminal) for each in own] for name, own in episodes.items()}


def usual(rows, *more, **settings):
    return opened(write_table(rows, header=[*USUAL, *more]), None, **settings)


def test_a_row_and_the_next_make_a_transition():
    logs = usual(
        [["a", 0, 1, 0.5, 10], ["a", 0, 2, 0.25, 20], ["a", 0, 3, 0.5, 30], ["a", 1, 7, 1.5, 1], ["a", 1, 8, 1, 2]]
    )
    assert content(logs) == {"a": [([[1, 0.5, 10, 2], [2, 0.25, 20, 3]], False), ([[7, 1.5, 1, 8]], False)]}
    assert (logs.horizon, logs.returns, logs.schema.action_bounds) == (3, [31.5], [[0.25], [1.5]])


def test_how_episodes_end():
    rows = [["a", 0, 1, 0.5, 1, ""], ["a", 0, 2, 0.7, 2, "TRUE"], ["a", 0, 5, 0.5, 3, 0], ["a", 0, 6, 0.5, 4, "no"]]
    assert content(usual(rows, "Terminated"))["a"] == [
        ([[1, 0.5, 1, 2], [2, pytest.approx(0.7), 2, 2]], True),
        ([[5, 0.5, 3, 6]], False),
    ]
    closed = [["a", 0, 1, 0.5, 1, 0], ["a", 0, 2, 0.25, 2, 1], ["a", 0, 9, "", "", ""], ["a", 0, 4, 0.5, 1, 1]]
    assert content(usual(closed, "terminated"))["a"] == [
        ([[1, 0.5, 1, 2], [2, 0.25, 2, 9]], True),
        ([[4, 0.5, 1, 4]], True),
    ]
    stated = [["a", 0, 1, 0.5, 1, 2], ["a", 0, 2, 0.25, 2, 3], ["a", 1, 5, 0.25, 2, 6]]
    assert [ended for _, ended in content(usual(stated, "next_observation", limit=2))["a"]] == [False, True]


def test_a_reward_that_only_last_steps_pay_is_kept():
    logs = usual([["a", 0, 1, 0.5, 0], ["a", 0, 2, 0.25, 1], ["a", 1, 1, 0.5, 0], ["a", 1, 3, 0.5, 0]])
    assert content(logs)["a"][0] == ([[1, 0.5, 0, 2], [2, 0.25, 1, 2]], True)


@pytest.mark.parametrize(
    ("values", "labels", "choices"),
    [
        (["on", "Off", "ＯＮ", "off."], ["Off", "on"], [[0, 1]]),
        (["TRUE", "false", "True", "false"], [False, True], [[0, 1]]),
        ([10, 20, 40, 20], None, [[10, 20, 40]]),
        (range(11), None, None),
        ([0, 0.5, 1, 0], None, None),
    ],
)
def test_which_actions_are_choices(values, labels, choices):
    schema = usual([["a", 0, step, value, step] for step, value in enumerate(values)]).schema
    assert (schema.action[0].labels, schema.action_choices) == (labels, choices)


def test_the_user_may_say_otherwise():
    rows = [["a", 0, step, value, step] for step, value in enumerate([0, 1, 2])]
    assert usual(rows, bounds=[0, 5]).schema.action_bounds == [[0], [5]]
    assert usual(rows, choices=4).schema.action_choices == [[0, 1, 2, 3]]
    rows = [["a", 0, step, value, step] for step, value in enumerate(["off", "eco", "on"])]
    assert usual(rows, choices=[[True, "eco", False]]).schema.action[0].labels == ["on", "eco", "off"]


def dated(pattern):
    def cell(text):
        year, month, day, hour = map(int, re.findall(r"\d+", text)[:4])
        return pattern.format(y=year, m=month, d=day, h=hour)

    return as_text([[*row[:2], cell(row[2]), *row[3:]] for row in ROWS])


def numbers_as(spell, **dialect):
    return as_text([[spell(cell) if isinstance(cell, float) else cell for cell in row] for row in ROWS], **dialect)


CLEAN = as_text(ROWS)
SAVED = {
    "Windows": "\ufeff" + as_text(ROWS, lineterminator="\r\n"),
    "tabs": as_text(ROWS, delimiter="\t"),
    "decimal commas": numbers_as(lambda number: str(number).replace(".", ","), delimiter=";"),
    "grouped": numbers_as("{:,.2f}".format),
    "grouped by points": numbers_as(lambda number: f"{number:,.2f}".translate({44: 46, 46: 44}), delimiter=";"),
    "a title": f"Heating, winter\nsep=,\n\n{CLEAN}",
    "empty rows": CLEAN.replace("\nB3,0", "\n\n,,,,,,,\n  \nB3,0") + "\n,,,,,,,\n",
    "other case": as_text(ROWS, [f" {header.upper()} " for header in HEADER]),
    "spaces": CLEAN.replace(",", " , "),
    "more columns": CLEAN.replace("\n", ",,\n"),
    "quoted": as_text([[*row[:-1], 'a "long",\nnote'] for row in ROWS], quoting=1),
    "day first": dated("{d}/{m:02}/{y} {h}:00"),
    "month first": dated("{m}/{d}/{y} {h}:00 AM"),
    "hours": dated("{h}"),
    "by time": as_text(sorted(ROWS, key=lambda row: row[2][-5:])),
}


@pytest.mark.parametrize("way", SAVED)
def test_as_people_save_it(way):
    Path("other.csv").write_bytes(SAVED[way].encode())
    assert content(opened("other.csv")) == content(opened(write_table()))


def test_parquet_and_folders_and_many_batches_read_alike(monkeypatch):
    clean = content(opened(write_table()))
    assert list(clean)[:3] == ["B1", "B2", "B3"]
    pyarrow.parquet.write_table(pyarrow.csv.read_csv("logs.csv"), "logs.parquet")
    Path("folder").mkdir()
    for name in clean:
        write_table([row[1:] for row in ROWS if row[0] == name], f"folder/{name}.CSV", HEADER[1:])
    monkeypatch.setattr(files, "_BYTES_AT_ONCE", 300)
    assert content(opened("logs.parquet")) == content(opened(write_table(path="again.csv"))) == clean
    assert content(opened("folder", {key: own for key, own in COLUMNS.items() if key != "task"})) == clean


def test_a_parquet_column_may_hold_lists():
    columns = {
        "task": [7, 7],
        "episode": [0, 0],
        "observation": [[1, 2], [3, 4]],
        "action": [True, False],
        "reward": [1, 1],
    }
    pyarrow.parquet.write_table(pa.table(columns), "logs.parquet")
    for mapping in (None, {"observation": "observation"}):
        assert content(opened("logs.parquet", mapping)) == {"7": [([[1, 2, 1, 1, 3, 4]], False)]}


def test_a_folders_files_must_have_the_same_roles():
    Path("folder").mkdir()
    write_table([["a", 0, 1, 0.5, 1], ["a", 0, 2, 0.7, 2]], "folder/a.csv", USUAL)
    write_table([["b", 0, 1, 0.5, 1, 0], ["b", 0, 2, 0.7, 2, 1]], "folder/b.csv", [*USUAL, "terminated"])
    with pytest.raises(InputError, match=r"b\.csv, row 1: has a column 'terminated'"):
        opened("folder", None)


def test_logs_with_the_newest_row_first_are_refused_although_their_time_is_not_read():
    header, columns = [name.replace("When", "Timestamp") for name in HEADER], COLUMNS | {"time": None}
    assert content(opened(write_table(header=header), columns)) == content(opened(write_table(path="timed.csv")))
    with pytest.raises(InputError, match="row 3, column 'Timestamp': is out of time order"):
        opened(write_table(ROWS[::-1], header=header), columns)


def test_a_trained_agents_columns_are_found_in_any_order():
    rows, header = [["a", 0, step, 0.5 * step, 1, -step] for step in range(3)], [*USUAL, "observation 2"]
    first = opened(write_table(rows, header=header), None)
    other = write_table([row[::-1] for row in rows], "other.csv", header[::-1])
    assert content(open_any(other, None, None, None, (None, None, first.schema))) == content(first)


def changed(row, column, value):
    rows = [list(each) for each in ROWS]
    rows[row - 2][HEADER.index(column)] = value
    return as_text(rows)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("Comfort", "Comfrot"), "logs.csv, row 1: has no column 'Comfort'. Did you mean 'Comfrot'"),
        (CLEAN.replace("Note", "Indoor"), "row 1: the column 'Indoor' is ambiguous, as the columns 4, 8"),
        (changed(9, "Indoor", ""), "logs.csv, row 9, column 'Indoor': is blank"),
        (changed(7, "Heater", ""), "row 7, column 'Heater': is blank"),
        (changed(9, "Building", " "), "row 9, column 'Building': is blank"),
        (changed(2, "Heater", "broken"), "row 2, column 'Heater': 'broken' is not a finite number"),
        (
            "Title\n\n" + changed(30, "Comfort", "NaN").replace("\nB2", "\n \n\nB2", 1),
            "row 34, column 'Comfort': 'NaN'",
        ),
        (changed(4, "When", "2024-01-11 08:30"), "row 4, column 'When': is out of time order"),
        (changed(4, "When", "soon"), "row 4, column 'When': 'soon' is no number, date or time"),
        (changed(3, "Building", "b1"), "row 3, column 'Building': 'b1' differs from 'B1' only in letter case"),
        (changed(3, "Building", "#N/A"), "row 3, column 'Building': '#N/A' stands for a missing value"),
        (numbers_as("{}%".format), "row 2, column 'Indoor': '[\\d.]+%' is not a finite number"),
        (CLEAN + "Total,5\n", "row 122: has 2 cell"),
        (numbers_as(lambda number: f"{round(number):,}"), "row 2, column 'Comfort': 1,\\d+ is ambiguous"),
        (as_text([]), "has no rows"),
        ("", "is empty"),
        (CLEAN.encode("utf-16"), "Save it as CSV in UTF-8"),
        (CLEAN.replace("B2", "Bü").encode("cp1252"), "Save it as CSV in UTF-8"),
    ],
    ids=lambda value: "" if len(value) > 90 or isinstance(value, bytes) else value,
)
def test_a_fault_is_named_with_its_place(text, message):
    Path("logs.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    with pytest.raises(InputError, match=message):
        opened()


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"observation": ["Indoor", "Building"]}, "'Building' is given as task and as observation"),
        (
            {"action": ["Heater", "Weather"], "observation": "Indoor"},
            "'Weather' is a choice, and another is continuous",
        ),
        ({"rewards": "Comfort"}, "Did you mean 'reward'"),
        ({"time": None}, "row 32, column 'Day': goes back to an earlier episode"),
    ],
)
def test_a_mapping_that_cannot_hold_is_refused(columns, message):
    Path("logs.csv").write_text(SAVED["by time"])
    with pytest.raises(InputError, match=message):
        opened(columns=COLUMNS | columns)


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.tuples(st.sampled_from("abc"), st.integers(2, 4)), min_size=1, max_size=6),
    st.randoms(use_true_random=False),
)
def test_any_interleaving_of_episodes_gives_the_same_transitions(episodes, random):
    turns = [index for index, (_, length) in enumerate(episodes) for _ in range(length)]
    random.shuffle(turns)
    rows = [
        [episodes[index][0], index, 10 * index + turns[:at].count(index), at + 0.5, at, at]
        for at, index in enumerate(turns)
    ]
    found = [
        (task, [(row[0], row[-1]) for row in steps])
        for task, own in content(usual(rows, "time")).items()
        for steps, _ in own
    ]
    wanted = [
        (task, [(10 * index + step, 10 * index + step + 1) for step in range(length - 1)])
        for index, (task, length) in enumerate(episodes)
    ]
    assert sorted(found) == sorted(wanted)


def test_a_split_names_its_tasks_and_the_cache_follows_the_mapping():
    def data(**columns):
        module = OfflineDataModule("logs.csv", columns=COLUMNS | columns, test_tasks=["B10", 7], val_tasks=0)
        module.setup()
        return module

    write_table(building_rows(["B10", "B9", "007", "B1"]))
    assert [data().names[task] for task in data().split["test"]] == ["007", "B10"]
    assert (data().spec.observation_size, data(observation="Indoor").spec.observation_size) == (3, 1)
    heating = [row[5] for row in building_rows("abcd")]
    assert data().action_bounds == [[min(heating)], [max(heating)]]
    with pytest.raises(InputError, match="has no task 'B2'"):
        OfflineDataModule("logs.csv", columns=COLUMNS, test_tasks=["B2"]).setup()


@pytest.mark.parametrize("day", ["", "31/12/2025 ", "2025-12-31T"])
def test_the_last_hour_of_a_day_may_be_24(day):
    hours = enumerate(["22:24:00", "23:00:00", "24:00:00"])
    rows = [["a", 0, step, step / 3, step, day + hour] for step, hour in hours]
    assert content(usual(rows, "time")) == content(usual([row[:-1] for row in rows]))


def test_inspect_shows_how_each_column_was_read(capsys):
    write_table(building_rows(["[red]a", "b"], labels=True))
    Path("logs.yaml").write_text(f"data: {{init_args: {{data_dir: logs.csv, columns: {COLUMNS}}}}}")
    main(["inspect", "--config", "logs.yaml"])
    shown = capsys.readouterr().out
    lines = ["Indoor: an observation, a number", "Heater: an action, a choice among high, low, off", "Note: not read"]
    assert all(line in shown for line in [*lines, "Tasks: [red]a, b", "Problems: none"])
    assert np.all([header in shown for header in HEADER])
