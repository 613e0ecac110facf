"""The lab's Redfish BMCs have one Dell extension: the job service, which Ironic can be set to clear."""

from typing import Any

import flask

JOB_SERVICE = "/redfish/v1/Managers/{}/Oem/Dell/DellJobService"
DELETE_JOBS = "/Actions/DellJobService.DeleteJobQueue"


def job_service_routes() -> flask.Blueprint:
    routes = flask.Blueprint("dell", __name__, url_prefix=JOB_SERVICE.format("<identity>"))

    @routes.get("")
    def job_service(identity: str) -> Any:
        path = JOB_SERVICE.format(identity)
        return {"Id": "DellJobService", "Actions": {"#DellJobService.DeleteJobQueue": {"target": path + DELETE_JOBS}}}

    @routes.post(DELETE_JOBS)
    def delete_jobs(identity: str) -> Any:
        """Accept a request to clear the jobs, of which there are none.

        The call shows in the log, like any other write.
        """
        return {}

    @routes.after_app_request
    def link_from_manager(response: flask.Response) -> flask.Response:
        if flask.request.endpoint == "manager_resource" and response.status_code == 200:
            manager = flask.json.loads(response.get_data())
            manager["Links"]["Oem"] = {"Dell": {"DellJobService": {"@odata.id": JOB_SERVICE.format(manager["Id"])}}}
            response.set_data(flask.json.dumps(manager))
        return response

    return routes
