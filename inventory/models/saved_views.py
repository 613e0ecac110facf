"""The views of the host list that users have saved."""

import uuid

from django.contrib.auth.models import User
from django.db import models


class SavedView(models.Model):
    """A named query string of the host list. Only its user sees it."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    user = models.ForeignKey(User, models.CASCADE, related_name="saved_views")
    name = models.CharField(max_length=60)
    query = models.TextField(blank=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["user", "name"], name="saved_view_name_of_user")]

    def __str__(self) -> str:
        return self.name
