from deploy.lab.cli import lab

lab(prog_name="python -m deploy.lab")
