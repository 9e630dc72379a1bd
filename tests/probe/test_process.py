import json
import os
import sys
import threading

from gradsense.probe.process import AgentProcess


def test_a_message_that_grows_while_it_is_read_arrives_whole(tmp_path):
    process = AgentProcess(sys.executable, str(tmp_path), str(tmp_path / "cache"), warm=False)
    sent = [{"kind": "note", "text": str(number)} for number in range(3000)]

    def write_in_pieces():
        with open(os.path.join(process.scratch.messages, "slow"), "ab", buffering=0) as file:
            for byte in "".join(f"{json.dumps(message)}\n" for message in sent).encode():
                file.write(bytes([byte]))

    writer, heard = threading.Thread(target=write_in_pieces), []
    try:
        writer.start()
        while writer.is_alive():
            heard += process.messages()
        heard += process.messages()
    finally:
        writer.join()
        process.close()
    assert [message for sender, message in heard if sender == "slow"] == sent
