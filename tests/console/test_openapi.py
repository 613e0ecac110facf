from django.core.management import call_command

from inventory.policy.actions import PUBLIC_ACTIONS


def test_the_schema_is_valid_and_generated_without_warnings(db, tmp_path):
    call_command("spectacular", "--validate", "--fail-on-warn", "--file", tmp_path / "schema.yaml")


def test_the_schema_describes_each_kinds_params_the_problem_form_and_tokens(api):
    schema = api.get("/api/v1/schema/").json()
    forms = schema["components"]["schemas"]

    assert set(forms["AnyOperationRequest"]["discriminator"]["mapping"]) == set(PUBLIC_ACTIONS)
    assert forms["DeployParamsRequest"]["required"] == ["image"]
    assert "bmc_password" in forms["HostRequest"]["properties"]
    assert "bmc_password" not in forms["Host"]["properties"]
    for path in schema["paths"].values():
        for operation in path.values():
            assert "application/problem+json" in operation["responses"]["401"]["content"]
            assert {"token": []} in operation["security"]
