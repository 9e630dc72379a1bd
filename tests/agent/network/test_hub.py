"""A probe downloads from the Hugging Face Hub and changes nothing there, and the program goes on."""

import pytest

from probing import launch
from servers import PAYLOAD, changes

pytest.importorskip("huggingface_hub")

UPLOAD = """
import huggingface_hub as hub
print(hub.upload_file(path_or_fileobj=b"new", path_in_repo="model.pt", repo_id="me/model").oid[0])
"""
CHANGES = """
import os
api = hub.HfApi(os.environ["URL"], token="s3cret")
print(api.create_repo("set", repo_type="dataset", exist_ok=True).repo_id)
print(api.upload_folder(repo_id="me/model", folder_path=".", run_as_future=True).result().repo_url.repo_id)
print(api.create_commit("me/model", [], commit_message="", create_pr=True).pr_revision)
print(api.delete_file("old.pt", "me/model").oid[0], api.delete_repo("me/a"), api.create_tag("me/a", tag="a"))
print(bool(api.create_discussion("me/model", "title").num))
file = "me/model", "model.pt"
print(os.path.getsize(api.hf_hub_download(*file)), api.get_paths_info(*file)[0].size)
"""
TRAINER = """
import torch
from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainingArguments
sizes = dict(vocab_size=9, hidden_size=4, num_hidden_layers=1, num_attention_heads=1, intermediate_size=4)
model = BertForSequenceClassification(BertConfig(**sizes))
data = [{"input_ids": torch.randint(9, (4,)), "labels": i % 2} for i in range(8)]
hub = dict(push_to_hub=True, hub_model_id="new/model", hub_token="s3cret", save_strategy="epoch")
trainer = Trainer(model, TrainingArguments("out", report_to=[], use_cpu=True, **hub), train_dataset=data)
trainer.train()
trainer.push_to_hub()
model.push_to_hub("new/other")
"""


def test_changing_calls_are_skipped_and_downloads_work(tmp_path, web):
    report, output = launch(tmp_path, UPLOAD + CHANGES)
    assert output.splitlines() == [
        "0", "me/set", "me/model", "refs/pr/0", "0 None None", "True", f"{len(PAYLOAD)} {len(PAYLOAD)}",
    ]  # fmt: skip
    assert changes(web) == ["POST /api/models/me/model/paths-info/main"]
    assert report.notes[0] == (
        "`upload_file` on me/model was skipped: a probe changes nothing on the Hugging Face Hub. "
        "To allow it, pass --allow-network."
    )


def test_the_option_lets_an_upload_through(tmp_path, web):
    report, output = launch(tmp_path, UPLOAD, allow_network=True)
    assert (output, changes(web)[-1]) == ("a\n", "POST /api/models/me/model/commit/main")
    assert not any("Hub" in note for note in report.notes)


def test_the_trainer_pushes_nothing(tmp_path, web):
    report, output = launch(tmp_path, TRAINER)
    assert (report.ending, report.steps, changes(web)) == ("finished", 3, []), output
    skipped = [note.split("`")[1] for note in report.notes if "Hub" in note]
    assert skipped == ["create_repo", "upload_folder", "push_to_hub"]
