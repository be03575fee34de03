"""The storefront's settings, and what gunicorn serves."""

from importlib import import_module

from django.conf import settings
from django.core.wsgi import get_wsgi_application

settings.configure(
    ALLOWED_HOSTS=["127.0.0.1"],
    CACHES={
        "default": {
            "BACKEND": "django.core.cache.backends.redis.RedisCache",
            "LOCATION": "redis://127.0.0.1:6379",
        }
    },
    DATABASES={
        "default": {
            "ENGINE": "django.db.backends.postgresql",
            "HOST": "127.0.0.1",
            "NAME": "postgres",
            "USER": "shop",
            "CONN_MAX_AGE": None,
        }
    },
    INSTALLED_APPS=["storefront"],
    # Without DEBUG, Django would print no view's exception.
    LOGGING={
        "version": 1,
        "handlers": {"stderr": {"class": "logging.StreamHandler"}},
        "root": {"handlers": ["stderr"]},
    },
    ROOT_URLCONF="storefront.views",
)
application = get_wsgi_application()

# A worker would otherwise import these in its first request, which would look like an incident.
import_module("redis")
import_module("storefront.views")
