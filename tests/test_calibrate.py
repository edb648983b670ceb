"""`agenteval calibrate`: a judge against people's labels."""

import json

import pytest
from sklearn.metrics import cohen_kappa_score

JUDGE = {"provider": "openai", "model": "gpt-4o-mini"}


def record(project, outputs, metrics):
    """The stand-in judge answers with what the output tells it to."""
    lines = (json.dumps({"case_id": id, "output": output}) for id, output in outputs.items())
    project.write("evals/demo/runs.jsonl", "\n".join(lines))
    cases = [{"id": id} for id in outputs]
    project.suite(
        agent={"recorded": "runs.jsonl"}, judge=JUDGE, cases=cases, metrics=metrics, min_pass_rate=0
    )
    assert project.pytest("evals", "-q").code == 0


def calibrate(project, text, name="labels.csv"):
    project.write(name, text)
    outcome = project.agenteval("calibrate", "latest", "--labels", name)
    outcome.out = " ".join(outcome.out.split())
    return outcome


def test_llmbar_gives_the_published_agreement_in_both_orders(project, provider, public_data):
    pairs = json.loads((public_data / "llmbar" / "result.json").read_bytes())
    orders = {"as_given": "swap = False", "swapped": "swap = True"}

    def judge(request):
        pair = pairs[int(request.text.split("<<")[1].split(">>")[0])]
        order = orders["swapped" if "in swapped order" in request.text else "as_given"]
        return json.dumps({"reason": "as recorded", "label": pair["results"][0][order]["winner"]})

    provider.answer = judge
    metrics = [
        {
            "name": name,
            "type": "llm_classify",
            "params": {"question": f"Which, in {name} order?", "labels": ["1", "2"]},
        }
        for name in orders
    ]
    record(project, {str(n): f"<<{n}>>" for n in range(len(pairs))}, metrics)
    candidate = project.summary()["candidates"][0]["name"]
    rows = [f"{n},{candidate},1,{name},{pair['label']}" for name in orders for n, pair in enumerate(pairs)]
    outcome = calibrate(project, "\n".join(["case_id,candidate,repeat,metric,label", *rows]))

    assert outcome.code == 0
    assert "as_given: accuracy 95%" in outcome.out
    assert "swapped: accuracy 96%" in outcome.out
    assert outcome.out.count("people said") == 5 + 4
    people = [str(pair["label"]) for pair in pairs]
    for order in orders.values():
        kappa = cohen_kappa_score(people, [pair["results"][0][order]["winner"] for pair in pairs])
        assert f"kappa {kappa:.3f}" in outcome.out


@pytest.fixture
def graded(project, provider):
    provider.answer = lambda request: json.dumps(
        {"reason": "my reason", "score": int(request.text.split("<<")[1].split(">>")[0])}
    )
    params = {"scale": "1-5", "criteria": [{"name": "polite", "description": "It is polite"}]}
    metric = {"name": "tone", "type": "llm_judge", "params": params, "pass_threshold": {"min": 0.75}}
    record(project, {"a": "<<5>>", "b": "<<4>>", "c": "<<2>>", "d": "<<1>>"}, [metric])
    return project


def test_a_score_is_held_against_pass_and_fail_or_against_a_criterions_own_scale(graded):
    outcome = calibrate(
        graded, "\ufeffCase ID;Metric;Label\r\na;tone;PASS\r\nb;tone;fail\r\nc;tone; Fail\r\nd;tone;\r\n"
    )
    assert "agrees with 2 of 3 labels" in outcome.out
    assert "b [" in outcome.out
    assert "people said fail, the judge pass: polite (4/5): my reason" in outcome.out
    assert "1 row with no label" in outcome.out

    rows = [
        {"case_id": id, "metric": "tone.polite", "label": score}
        for id, score in zip("abcd", (5, 4.0, 3, 1), strict=True)
    ]
    outcome = calibrate(graded, "\n".join(map(json.dumps, rows)), "labels.jsonl")
    assert "agrees with 3 of 4 labels" in outcome.out
    assert "people said 3, the judge 2" in outcome.out


def test_labels_that_fit_no_run_or_no_scale_are_refused_with_their_lines(graded):
    outcome = calibrate(
        graded,
        "case_id,repeat,metric,label\nz,1,tone,pass\na,2,tone,pass\na,1,tonne,pass\nb,1,tone,pass\nb,1,tone,fail\n",
    )
    assert outcome.code == 2
    assert 'labels.csv:2: the evaluation has no case_id "z"' in outcome.out
    assert 'labels.csv:3: the evaluation has no repeat "2"' in outcome.out
    assert 'labels.csv:4: the evaluation has no metric "tonne"; did you mean "tone"' in outcome.out
    assert 'labels.csv:6: labels.csv:5 labels this run "pass"' in outcome.out

    outcome = calibrate(graded, "case_id,metric,label\na,tone,5\n")
    assert outcome.code == 2
    assert 'labels.csv:2: tone is a score from 0 to 1, not "5"' in outcome.out
    assert calibrate(graded, "case_id,metric,verdict\na,tone,pass\n").code == 2
