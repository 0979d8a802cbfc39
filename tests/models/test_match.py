"""`touchline match`, its intervals and its ratings."""

import json
import math

import av
import pytest
from toy_contests import Quiz, half_right, right, right_as_the_first, right_at_once, wrong

import touchline
from touchline import InputError
from touchline.models.competition.ratings import Pair, rate

QUICK = {"n_timesteps": 8, "n_envs": 1, "n_steps": 8, "eval_freq": 0, "verbose": 0, "seed": 0}


def counts(pair):
    return pair.wins, pair.draws, pair.losses


def test_every_pair_plays_and_the_ratings_rank_them():
    result = touchline.match([wrong, right, half_right, right_at_once], Quiz, games=21)
    pairs = {pair.players: pair for pair in result.pairs}
    assert len(pairs) == 6
    assert counts(pairs["wrong", "right"]) == (0, 0, 21)
    assert counts(pairs["right", "right_at_once"]) == (0, 21, 0)
    assert list(result.ratings)[2:] == ["half_right", "wrong"]


def test_each_player_takes_each_side():
    (pair,) = touchline.match([right_as_the_first, wrong], Quiz, games=10).pairs
    assert counts(pair) == (5, 5, 0)
    assert pair.returns["player_0"][0] >= 2
    assert pair.returns["player_1"][0] == 0


def test_on_unlike_sides_a_game_goes_to_the_higher_return_on_that_side():
    result = touchline.match([right, wrong, wrong], Quiz, games=10, env_kwargs={"unlike": True})
    assert [counts(pair) for pair in result.pairs] == [(10, 0, 0), (10, 0, 0), (0, 10, 0)]
    assert "The sides are unlike" in str(result)
    assert "wrong (2)" in result.ratings


def test_the_command_takes_its_env_from_a_run_and_prints_json_or_a_table(command):
    run = touchline.train("ippo", Quiz, opponents={"player_0": "random"}, **QUICK)
    words = ["match", run.path, "toy_contests:right", "--games", 6, "--trust", "toy_contests"]
    result = json.loads(command(*words, "--json"))
    (pair,) = result["pairs"]
    assert pair["players"] == [str(run.path), "toy_contests:right"]
    assert (pair["wins"], pair["draws"] + pair["losses"]) == (0, 6)
    assert result["ratings"]["toy_contests:right"] > result["ratings"][str(run.path)]
    assert json.loads(command(*words, "--json")) == result
    assert "95% interval" in command(*words, "--video", "game.gif")
    with av.open("game.gif") as film:
        assert len(list(film.decode())) >= 6  # two games, of at least two rounds and a first frame


def test_teams_declare_the_sides():
    arguments = {"games": 4, "env_kwargs": {"agents": ["a_0", "a_1", "a_2", "a_3"]}}
    with pytest.raises(InputError, match="needs two sides"):
        touchline.match([right, wrong], Quiz, **arguments)
    teams = {"home": ["a_0", "a_1"], "away": ["a"]}
    (pair,) = touchline.match([right, wrong], Quiz, teams=teams, **arguments).pairs
    assert counts(pair) == (4, 0, 0)


def test_what_cannot_play_is_refused():
    model = touchline.train("ippo", Quiz, **QUICK).model
    for players, arguments, message in [
        ([model, "random"], {"env_kwargs": {"unlike": True}}, r"player_1.*\(5,\) against \(6,\)"),
        (["random"], {"env": Quiz}, "two players or more"),
        (["random", "random"], {}, "Name the match's env"),
        (["random", "random"], {"env": "CartPole-v1"}, "has one agent"),
        (["random", "randon"], {"env": Quiz}, "A player is random"),
        (["random", 3], {"env": Quiz}, "not a int"),
        (["random", "random"], {"env": Quiz, "games": 1}, "2 or more"),
    ]:
        with pytest.raises(InputError, match=message):
            touchline.match(players, **arguments)


def test_the_interval_is_wilsons():
    # Newcombe (1998) gives these for 81 of 263, and for 0 of 20.
    assert Pair(("a", "b"), 81, 0, 182).interval == pytest.approx((0.2553, 0.3662), abs=1e-4)
    assert Pair(("a", "b"), 0, 0, 20).interval == pytest.approx((0, 0.1611), abs=1e-4)


def test_two_results_from_the_same_games_count_once_in_the_interval():
    unlike = {"games": 40, "env_kwargs": {"unlike": True}}
    (pair,) = touchline.match([half_right, half_right], Quiz, **unlike).pairs
    # One side's gain is the other's loss, so each start gives the same result twice.
    assert [count % 2 for count in counts(pair)] == [0, 0, 0]
    starts = Pair(pair.players, *(count // 2 for count in counts(pair)))
    assert pair.interval == pytest.approx(starts.interval)


@pytest.mark.parametrize(("wins", "draws", "losses"), [(30, 0, 10), (20, 20, 0), (4, 0, 36)])
def test_a_rating_against_a_known_one_is_near_the_bradley_terry_fit(wins, draws, losses):
    pair = Pair(("new", "anchor"), wins, draws, losses)
    ratings = rate([pair], known={"anchor": 0.0}, start=0.0)
    fit = 25 / 6 * math.sqrt(2) * math.log(pair.score / (1 - pair.score))
    assert ratings == {"anchor": 0, "new": pytest.approx(fit, rel=0.1)}


@pytest.mark.parametrize(("wins", "lead"), [(73, 6), (90, 13)])
def test_a_lead_between_two_unknown_players_stands_for_the_documented_score(wins, lead):
    ratings = rate([Pair(("a", "b"), wins, 0, 100 - wins)])
    assert ratings["a"] - ratings["b"] == pytest.approx(lead, abs=0.6)
