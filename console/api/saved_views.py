"""This view serves the saved views of the host list. Its docstring becomes a description in the OpenAPI schema."""

from functools import partial

from console.api.base import Editable, Removable
from console.host_list_query import clean_view_query
from inventory.models import SavedView
from inventory.serializers.saved_views import SavedViewSerializer
from inventory.services.accounts import saved_views


class SavedViews(Editable, Removable):
    """A saved view names a set of filters, an order and columns of the host list. Each user sees only their own."""

    queryset = SavedView.objects.none()
    serializer_class = SavedViewSerializer
    lookup_field = "id"
    lookup_value_converter = "uuid"
    visible = saved_views.visible_views
    find = saved_views.get_view
    add = staticmethod(partial(saved_views.create_view, clean=clean_view_query))
    edit = staticmethod(partial(saved_views.edit_view, clean=clean_view_query))
    remove = saved_views.delete_view
