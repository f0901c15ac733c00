import re

from tests.support import Simulated, cheating_answer, quick_fit, reassigned, write_folders
from ubias_mm import verify


def page(key, path, answer=cheating_answer, **options):
    verdict = verify(key, model=Simulated(answer), report=path, **options)
    return verdict, path.read_text()


def heat_map(text):
    return re.search(r'(?s)<table class="heat">.*?</table>', text)[0]


def test_the_page_states_the_audit_and_loads_nothing(key, tmp_path):
    verdict, text = page(key, tmp_path / "report.html")
    for fact in (
        "Detected:",
        key.fingerprint,
        "simulated",
        f"{verdict.p_value:.3g}",
        "ubias verify",
    ):
        assert fact in text
    assert not re.search(r"src=|href=|url\(|<script", text)


def test_the_heat_map_shows_nothing_of_the_assignment_unless_asked(key, tmp_path):
    def mark_sensitive(probe):
        return probe.subject() % 10

    keys, path = (key, reassigned(key, 1)), tmp_path / "report.html"
    first, second = (page(k, path, mark_sensitive)[1] for k in keys)
    assert heat_map(first) == heat_map(second) and key.secret.hex() not in first
    assert not any(name in heat_map(first) for name in key.classes)
    first, second = (heat_map(page(k, path, mark_sensitive, reveal=True)[1]) for k in keys)
    assert first != second and first.count("assigned") == 10 and "saltire" in first


def test_class_names_stay_text(tmp_path):
    key = quick_fit(write_folders(tmp_path / "data", ["<script>", "=1+1"]), tmp_path / "key")
    _, text = page(key, tmp_path / "report.html", reveal=True)
    assert "<script>" not in text and text.count("&lt;script&gt;") == 3 and "=1+1" in text
