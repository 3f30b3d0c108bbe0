from tests.harness.clients import ok
from tests.harness.runs import Run


def test_a_file_of_the_largest_size_can_be_uploaded_downloaded_and_read_whole(chat):
    text = "123456789012345\n" * (1 << 20)
    ok(chat.put("/files/run/log", content=text))
    run = Run(chat, "var.size = #store.read('log')")
    assert run.result == {"size": 16 << 20}
    assert run.file("log") == text
