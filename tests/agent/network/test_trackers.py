"""Trackers are off whatever the program asks for. The real ones are tried where they are installed."""

import importlib.util
import textwrap

import pytest

from probing import launch
from servers import changes

PRELUDE = "import os\nURL = os.environ['URL']\n"
# Each asks as firmly as it can to log to our server, and prints "1" last.
PROGRAMS = {
    "wandb": """
        os.environ.update(WANDB_MODE="online", WANDB_BASE_URL=URL)
        import wandb
        wandb.login(key="a" * 40, host=URL)
        def train():
            with wandb.init(mode="online", settings=wandb.Settings(mode="online"), config={"size": 9}) as run:
                run.log({"loss": 1})
                print(run.config.size)
        wandb.agent(wandb.sweep({"method": "grid", "parameters": {"size": {"values": [1, 2]}}}), train)
    """,
    "mlflow": """
        import mlflow
        mlflow.set_tracking_uri(URL), mlflow.set_registry_uri(URL)
        client = mlflow.MlflowClient(URL)
        client.log_metric("elsewhere", "loss", 1)
        client.set_registered_model_alias("model", "champion", "1")
        client.create_model_version("model", "s3://bucket/model")
        with mlflow.start_run(experiment_id="7") as run:
            mlflow.log_artifact(__file__), mlflow.log_param("size", 1)
        print(client.get_run(run.info.run_id).data.params["size"])
    """,
    "comet_ml": """
        os.environ["COMET_URL_OVERRIDE"] = URL + "/clientlib/"
        import comet_ml
        comet_ml.Experiment("key", disabled=False).log_metric("loss", 1)
        comet_ml.ExistingExperiment("key", "a" * 32).end()
        comet_ml.start(api_key="key", online=True).log_metric("loss", 1)
        print(1)
    """,
    "swanlab": """
        import swanlab
        swanlab.login("key", host=URL)
        run = swanlab.init(mode="cloud", resume="must", id="a", config={"size": 1})
        run.log({"loss": 1})
        print(run.config["size"])
    """,
    "neptune": """
        import neptune
        neptune.init_model("A-B", project="a/b", mode="sync")
        run = neptune.init_run("A-1", project="a/b", mode="sync")
        run["size"] = 1
        print(run["size"].fetch())
    """,
    "neptune_scale": """
        import neptune_scale
        neptune_scale.Run(project="a/b", mode="async").log_metrics({"loss": 1}, step=1)
        print(1)
    """,
    "clearml": """
        os.environ.update(CLEARML_API_HOST=URL, CLEARML_FILES_HOST=URL, CLEARML_OFFLINE_MODE="0")
        from clearml import Task
        Task.set_offline(False)
        task = Task.init("project", "task", output_uri=URL)
        task.execute_remotely("queue"), task.upload_artifact("sizes", {"size": 1})
        print(int(Task.is_offline()))
    """,
    "trackio": """
        import trackio
        for place in ({"space_id": "me/space"}, {"server_url": URL}):
            trackio.init("project", **place), trackio.log({"loss": 1}), trackio.finish()
        trackio.show()
        print(1)
    """,
    "aim": """
        import aim
        run = aim.Run("elsewhere", repo=URL.replace("http", "aim"))
        run["size"] = 1
        print(run["size"])
    """,
    "visdom": """
        import visdom
        board = visdom.Visdom("http://127.0.0.1", port=int(URL.split(":")[2]), raise_exceptions=True)
        board.text("loss")
        print(int(board.check_connection()))
    """,
}


@pytest.mark.parametrize("package", PROGRAMS)
def test_a_real_tracker_sends_nothing_and_the_program_goes_on(tmp_path, web, package):
    if not importlib.util.find_spec(package):
        pytest.skip(f"needs {package}")
    report, output = launch(tmp_path, PRELUDE + textwrap.dedent(PROGRAMS[package]))
    assert (report.ending, changes(web)) == ("finished", []), output
    assert "1" in output.splitlines()
    assert sum("switched off" in note for note in report.notes) == 1
    assert not any("refused" in note for note in report.notes)


@pytest.mark.parametrize("allow_network", [False, True])
def test_a_switch_is_forced_however_it_is_passed(tmp_path, allow_network):
    (tmp_path / "visdom.py").write_text(
        "class Visdom:\n    def __init__(self, env, offline=False):\n        print(env, offline)\n"
    )
    code = "from visdom import Visdom\nVisdom('a'), Visdom('b', False), Visdom(offline=False, env='c')"
    report, output = launch(tmp_path, code, allow_network=allow_network)
    assert output == "a True\nb True\nc True\n"
    assert "Logging to visdom was switched off: a probe is no experiment." in report.notes


def test_a_sweep_runs_one_trial(tmp_path):
    stand_in = """
        class Config(dict):
            def update(self, values, allow_val_change): dict.update(self, values)
        class init:
            def __init__(self, config, mode): self.config = Config(config, mode=mode)
        def sweep(*args, **kwargs): raise ConnectionError
        agent = login = sweep
    """
    (tmp_path / "wandb.py").write_text(textwrap.dedent(stand_in))
    code = """
        import wandb
        wandb.login()
        space = {"lr": {"min": 0.1, "max": 1}, "net": {"parameters": {"depth": {"values": [2, 3]}}}}
        wandb.agent(wandb.sweep({"parameters": space}), lambda: print(wandb.init({"lr": 5}).config), count=9)
    """
    assert launch(tmp_path, code).output == "{'lr': 0.1, 'mode': 'disabled', 'net': {'depth': 2}}\n"
