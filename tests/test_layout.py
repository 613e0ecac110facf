"""What tests of several folders share is in tests/support."""

import grimp


def is_allowed(importer, imported):
    name = imported.rpartition(".")[2]
    if name == "conftest" or name.startswith("test_"):
        return False
    return folder_of(imported) in ("support", folder_of(importer))


def folder_of(module):
    return module.removeprefix("tests.").partition(".")[0]


def test_a_test_imports_only_from_support_and_from_the_helpers_of_its_own_folder():
    graph = grimp.build_graph("tests", cache_dir=None)
    imports = [
        (module, each) for module in sorted(graph.modules) for each in graph.find_modules_directly_imported_by(module)
    ]
    assert ("tests.support.fleet", "tests.support.waiting") in imports
    assert [pair for pair in imports if not is_allowed(*pair)] == []
